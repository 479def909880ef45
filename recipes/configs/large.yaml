# XLM-R large: for a GPU with 16 GB or more.
recipe: base
model_name_or_path: FacebookAI/xlm-roberta-large
learning_rate: 1.0e-5
encoder_dropout: 0.1
