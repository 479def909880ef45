# Memory evidence alone: no encoder and no download.
architecture: trees
from_starter: true
