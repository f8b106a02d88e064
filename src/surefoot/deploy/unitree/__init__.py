"""Unitree's Go2 and G1 over DDS, and a simulated one of each."""
