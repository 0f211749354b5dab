"""Downloads. `fetch.fetch` is the cached way in; `fetch.connect` gives a vendor to ask directly."""
