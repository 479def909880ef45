# Wu et al. (2023): COMET's referenceless estimator. They give no settings, so these are the defaults of
# COMET 2.2.7's ReferencelessRegression. A step is its 4 rows, accumulated twice, on the paper's two GPUs.
# Add their augmentation with --methods, as in `--methods pss --ppdb FILE`.
model_name_or_path: FacebookAI/xlm-roberta-large
architecture: dual
layout: src-mt
max_length: 510
pooling: segments
layer_mix: softmax
layer_mix_norm: true
head_sizes: [2048, 1024]
head_dropout: 0.1
encoder_dropout: null
freeze_embeddings: all
frozen_epochs: 0.3
learning_rate: 1.0e-6
head_learning_rate: 1.5e-5
layerwise_decay: 0.95
lr_scheduler_type: constant
weight_decay: 0.01
total_batch_size: 16
per_device_train_batch_size: 4
edit_rate: 0.3
keep_unchanged: true

# Neither the paper nor the package says when to stop.
num_train_epochs: 5
early_stopping_patience: 2
metric_for_best_model: kendall

# What Precedent adds is off.
evidence: false
long_rows: truncate
word_loss: 0
broken: 0
calibration_share: 0
standardise_labels: false
train_sampling_strategy: random
precision: fp32
