# Tezcan (2022), section 3.4 and Table 11: MonoTransQuest with the best match's translation appended.
model_name_or_path: FacebookAI/xlm-roberta-base  # the paper names the base tokenizer, and no other size
layout: src-mt-fmtgt
retriever: sent2vec
max_length: 300  # 200 for the layouts of two segments
total_batch_size: 8
per_device_train_batch_size: 4
per_device_eval_batch_size: 8
num_train_epochs: 30
weight_decay: 0.0
learning_rate: 1.0e-6
adam_epsilon: 1.0e-8
eval_steps: 100  # the paper raised this with the data, to 6400 for all of it
early_stopping_patience: 10
metric_for_best_model: loss

# TransQuest's own settings.
pooling: first
head_dropout: 0.1
encoder_dropout: null
warmup_steps: 0.1

# What Precedent adds is off.
evidence: false
long_rows: truncate
word_loss: 0
broken: 0
calibration_share: 0
standardise_labels: false
freeze_embeddings: none
train_sampling_strategy: random
precision: fp32
