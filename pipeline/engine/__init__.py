"""Running stages: the cache, workers, the cluster, the folder of a run and progress. It knows nothing about speech."""
