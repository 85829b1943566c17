"""Camera streams: their settings, their leases, and the threads that analyze them."""
