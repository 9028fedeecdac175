"""A warm server's script. Under `-c` or `-m`, a rank's outermost frame would look like the job's own."""

import sys

if __name__ == "__main__":
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]

    from ddp_inrank.starting import server

    server.main()
