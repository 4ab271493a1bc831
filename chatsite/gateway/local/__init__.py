"""The real local model: fetched from Hugging Face, converted to GGUF and run by llama.cpp in a child."""
