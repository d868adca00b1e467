"""Learning on GPUs, on several devices, and with collectors on other machines."""
