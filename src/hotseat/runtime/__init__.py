"""What runs inside an instance. Every import here costs every instance memory."""
