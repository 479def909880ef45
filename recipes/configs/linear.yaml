# Tezcan's other baseline: a linear regression on the best match's score.
architecture: linear
