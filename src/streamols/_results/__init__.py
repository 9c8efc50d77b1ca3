"""What users get back: thin faces over the inference, the passes and the report."""
