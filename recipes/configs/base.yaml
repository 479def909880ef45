# XLM-R base: for a GPU, or several hours on a CPU.
recipe: small
model_name_or_path: FacebookAI/xlm-roberta-base
pooling: first  # XLM-R's outlier dimensions would saturate a head that multiplies segment means
learning_rate: 3.0e-5
