"""Signs of trouble in a stream: drift, fields that come and go, and labels spelled two ways."""
