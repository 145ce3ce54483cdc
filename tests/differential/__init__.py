"""Random schedules of several clients, played against the simulator through the proxy."""
