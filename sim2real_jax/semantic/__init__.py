"""Semantic knowledge: a graph of the task's objects, embedded for the policy."""
