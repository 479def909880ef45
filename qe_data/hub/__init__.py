"""The Hugging Face Hub: uploads and dataset cards."""
