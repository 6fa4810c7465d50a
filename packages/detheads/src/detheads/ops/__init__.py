"""The operators. Each folder has the public function, `reference`, and a kernel for each device."""
