"""The preset for Gemini CLI."""
