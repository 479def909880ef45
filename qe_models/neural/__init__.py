"""The neural network: its definition, its input, and loading ours and peers' checkpoints."""
