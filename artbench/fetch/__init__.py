"""Getting files: from the web, the Hugging Face Hub and figshare, and out of archives."""
