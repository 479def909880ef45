# One process on the CPU. Precision is the recipe's to choose, here and in the other configs.
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
use_cpu: true
num_machines: 1
num_processes: 1
