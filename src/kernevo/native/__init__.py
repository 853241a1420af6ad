"""The compiled loops. They see only arrays and addresses, release the GIL, and work in float32."""
