"""The pages. They show what the API's own functions return, to the key in a cookie."""
