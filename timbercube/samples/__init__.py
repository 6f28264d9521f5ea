"""Making a lab's rows ready for a cube."""
