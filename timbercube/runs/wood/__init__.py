"""What the wood commands store: models, blocks of photographs, and results."""
