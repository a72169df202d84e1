"""What `sumlab check_device` does. `plan.py` orders the work, and worker processes carry it out."""
