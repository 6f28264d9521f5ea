"""Where wood grew: posteriors, joint origins, and the comparison of two origins."""
