"""The page of `sumlab serve`. Only `server` and `page` need the extra."""
