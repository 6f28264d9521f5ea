"""What the claimed plots and volumes give away with no lab test."""
