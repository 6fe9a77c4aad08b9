"""A dynamic forest in shards, on Dask workers.

The client checks each update and commits it to a shared directory. A worker only ever holds a cache
of what is there, so any task may be run again, on any worker.
"""
