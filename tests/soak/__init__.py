import os

# The references are small, and NumPy's threads would only spin beside the daemon.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
