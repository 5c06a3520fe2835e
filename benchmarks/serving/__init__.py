"""Loads a server that speaks the API of OpenAI."""
