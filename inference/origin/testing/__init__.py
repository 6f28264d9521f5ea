"""Testing one sample against its claim."""
