#!/usr/bin/env bash
# Builds the package with colcon into .venv/ros, and makes its messages load with nothing sourced.
set -euo pipefail
venv="$PWD/.venv"
export PATH="$venv/bin:$PATH"

if [ -z "${ROS_DISTRO:-}" ]; then
  # The wheels' CMake files name include folders of the computer that built them.
  sed -i 's|"/opt/python/[^"]*"|""|' "$venv"/share/*/cmake/export_*__rosidl_generator_pyExport.cmake
  export AMENT_PREFIX_PATH="$venv" CMAKE_PREFIX_PATH="$venv"
fi

# A copy, since CMake refuses include folders that lie inside the source tree, as those of .venv do.
rm -rf "$venv/src"
mkdir "$venv/src"
cp -a CMakeLists.txt package.xml config launch msg resource uav_perception "$venv/src/"

# The wheels lack tf2_msgs. Mounts need only its one-line message.
rm -rf "$venv/src-tf"
if [ -z "${ROS_DISTRO:-}" ]; then
  mkdir -p "$venv/src-tf/msg"
  echo "geometry_msgs/TransformStamped[] transforms" > "$venv/src-tf/msg/TFMessage.msg"
  sed -e 's/uav_perception/tf2_msgs/; s/std_msgs/geometry_msgs/; /exec_depend/d' package.xml \
    > "$venv/src-tf/package.xml"
  { sed -e 's/uav_perception/tf2_msgs/; s/std_msgs/geometry_msgs/; /^rosidl_generate/q' CMakeLists.txt
    echo "ament_package()"; } > "$venv/src-tf/CMakeLists.txt"
  touch -r CMakeLists.txt "$venv"/src-tf/{msg/*,package.xml,CMakeLists.txt}
fi

colcon --log-base "$venv/log" build --paths "$venv"/src* --merge-install \
  --build-base "$venv/build" --install-base "$venv/ros" \
  --cmake-args -DBUILD_TESTING=OFF -DPython3_EXECUTABLE="$venv/bin/python" -Wno-dev \
  "-DCMAKE_INSTALL_RPATH=$venv/ros/lib" --no-warn-unused-cli \
  > "$venv/build.log" 2>&1 || { cat "$venv/build.log"; exit 1; }

# This file sorts after the editable install's, so the checkout's own code comes first.
packages=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
find "$venv/ros" -type d -name '*-packages' > "$packages/uav_perception_messages.pth"
ln -sf "$venv"/ros/lib/*.so "$venv/lib/"
