"""Services reached over HTTP: one transport, and the model APIs on top of it."""
