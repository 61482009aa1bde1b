# Internal. A node has dealt with one message, so the bag player may go on.

string node           # its full name
string handled        # the message's topic; empty when the node introduces itself
string[] topics       # a topic for each message that it sent or, in an introduction, that it reads
