"""What train already holds of the text around each probed target."""
