"""The built-in flows. Each registers through the `nocicept.flows` entry points."""
