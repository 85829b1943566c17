"""Background jobs: the queue, the worker process and the job handlers."""
