# The flags of `troupe serve`, without their dashes. `troupe serve --help` lists them all.
# After a change: systemctl restart troupe

# A Hugging Face id, a folder or a GGUF file. The service cannot see /home or /tmp.
model: HuggingFaceTB/SmolLM2-360M-Instruct

# 0.0.0.0 lets other hosts in; set a key first.
host: 127.0.0.1
port: 8000

# One key on each line, in a file that the user troupe can read.
# api-key-file: /etc/troupe/keys

# On a CPU, the cache may otherwise grow to half of the free memory.
# kv-cache-memory-bytes: 4G

# Keeps prefixes across restarts.
# kv-disk: /var/cache/troupe/kv

# Seconds that open requests get at a stop. The unit's TimeoutStopSec has to stay 15 above it.
shutdown-timeout: 25
