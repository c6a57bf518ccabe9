"""What a gateway keeps in its state folder: the database, the journal and the model files."""
