"""What a team does with a scored job: quote, audit, report and service."""
