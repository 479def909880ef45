"""Parsers for the placeholder syntaxes of message formats. `registry` maps each format's name to its parser."""
