"""The pipeline's stages. Each has one `send` method, and imports no other stage."""
