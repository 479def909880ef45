# Multilingual MiniLM: for CPUs.
model_name_or_path: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
pooling: segments
learning_rate: 1.0e-4
num_train_epochs: 3
word_loss: 4
from_starter: true
per_device_train_batch_size: 16
warmup_steps: 0.1
weight_decay: 0.01
