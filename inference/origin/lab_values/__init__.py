"""What a lab's values may be trusted for: limits, gross errors, drift, and other labs and materials."""
