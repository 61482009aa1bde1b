# Internal. The bag player sets one node's time.

std_msgs/Header header   # stamp: the bag's time
bool last                # the bag has ended: flush
