"""Whatever is fitted: the translator, the light and the policy, and what judges and stores them."""
