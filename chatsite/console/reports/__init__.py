"""Works out the figures that the console shows. Nothing here knows of requests or HTML."""
