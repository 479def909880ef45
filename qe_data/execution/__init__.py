"""Running a batched step over the partitions of a job, in this process or on Dask workers."""
