"""From samples to shipments and suppliers: pooled p-values, actions, and what to send to the lab."""
