"""Thin rclpy wrappers: the only code that imports ROS."""
