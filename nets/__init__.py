"""Flax modules: policies, generators and discriminators."""
